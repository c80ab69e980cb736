"""Import history files, chat exports and other memory stores.

`detect` tells what a path or URL holds. The importers in `chats` and `stores` turn that into the
entries of `model`, and `loader` commits the entries. A history file needs no such translation:
`files.history` reads its rows as commands.
"""
