"""Every command, by the module that has it, with the first sentence of its help.

With this the program imports only the command that it runs, and `--help` imports none.
"""
# ruff: noqa: E501

COMMANDS = {
    "demo": {
        "demo": "Write a short story, show its diff, blame, past and export, and trace a bad fact.",
    },
    "reads": {
        "scopes": "List the memories in this ledger.",
        "facts": "List facts, on both clocks.",
        "get": "Show one fact, whatever its status.",
        "history": "List the facts that replaced one another, oldest first, given any one of them.",
    },
    "log": {
        "steps": "List the step labels, with what each step changed.",
        "log": "Show every event, commit by commit, oldest first.",
        "diff": "Show what changed between two points.",
        "blame": "Tell a fact's life: who said it, on what words, and what replaced it.",
    },
    "search": {
        "search": "Find the facts that best match a query, now or as of any past time.",
        "context": "Print facts as text for a prompt, within a budget.",
        "related": "List the facts within some links of a name, nearest first.",
    },
    "writes": {
        "remember": "Record that something is true.",
        "reconfirm": "Record that a fact is still true.",
        "update": "Edit a fact, and keep all that is left out.",
        "supersede": "Replace a fact because the world changed.",
        "correct": "Replace a fact because we had it wrong.",
        "end": "Record that a fact stopped being true.",
    },
    "conversations": {
        "add": "Store a conversation, and turn it into facts or keep it word for word.",
        "extract": "Draw facts from a stored source.",
        "extractions": "List the sources that wait for the chat model, or that it has failed on.",
    },
    "vocabulary": {
        "declare": "Add a predicate to the scope's vocabulary.",
        "predicates": "List the scope's declared predicates.",
        "declarations": "List the declarations that new scopes get.",
        "undeclare": "Stop giving a declaration to the new scopes that fit a pattern.",
    },
    "entities": {
        "alias": "Make several names one entity.",
        "entities": "List whom and what the facts are about, with their aliases.",
        "duplicates": "List the names, and the facts, that are probably one.",
        "consolidate": "File the duplicates as proposals, to accept or reject one by one.",
    },
    "revert": {
        "retract": "Record that a fact never was true.",
        "revert": "Undo commits.",
        "restore": "Bring back the state at a point, by reverting all that came after it.",
        "bisect": "Find the first commit at which a fact held, or at which a command fails.",
    },
    "lineage": {
        "impact": "Show who was told a fact, and what was written because of it, in every scope.",
        "stale": "List the facts that hold, but whose premises no longer do.",
        "reads": "List what runs were shown.",
        "recheck": "List the recorded reads that were wrong, by what is known now.",
    },
    "branches": {
        "tag": "Give a commit a name that never moves.",
        "tags": "List a scope's tags.",
        "branch": "Start a branch.",
        "branches": "List a scope's branches.",
        "merge": "Bring a branch into its parent as one commit, and close it.",
        "discard": "Close a branch without merging it.",
    },
    "review": {
        "proposals": "List the changes that wait for review.",
        "review": "Show a proposal, as new memories and updates.",
        "accept": "Commit a proposal, under both its author's name and yours.",
        "reject": "Turn a proposal down.",
    },
    "locks": {
        "lock": "Run a command under a lease, and exit as it does.",
        "locks": "List the leases that are held.",
    },
    "files": {
        "import": "Load a history file, or move in from mem0, LangGraph, Graphiti, ChatGPT and others.",
        "export": "Write a scope as a Git repository that people can review.",
    },
    "git": {
        "clone": "Rebuild a scope from an export, with the same ids, times and hashes.",
        "pull": "Take in people's edits of an export, and the commits that other machines have pushed.",
        "push": "Send a scope, with its tags and branches, to a Git remote.",
        "mirror": "Have the workers keep a copy of a scope in Git, or show the one that they keep.",
    },
    "erase": {
        "erase": "Destroy what was said, on every branch and for all past times.",
        "apply-erasures": "Erase here what a later copy of this ledger has erased, as after loading an old backup.",
    },
    "custody": {
        "hold": "Forbid every erasure in the scope until this hold is released.",
        "release": "Lift a hold in this database.",
        "holds": "List the scope's holds.",
        "retain": "Set for how long the scope keeps things.",
        "retention": "Show the scope's retention policy.",
    },
    "scope_names": {
        "rename-scope": "Give a scope another name, and remove the old one from the database.",
        "drop-scope": "Destroy a scope, with its name and all its history.",
    },
    "verify": {
        "verify": "Check the hash chains and projections, an export or a proof.",
        "checkpoint": "Print a checkpoint, to keep elsewhere for `verify --against`.",
    },
    "proofs": {
        "keygen": "Write an Ed25519 key to sign with, and print its public verifier key.",
        "prove": "Print a file that shows, offline, when a fact was recorded.",
    },
    "backup": {
        "backup": "Write the whole ledger to one file, while writers go on.",
        "load": "Bring in a backup, all or nothing, with the same ids, times and hashes.",
    },
    "serving": {
        "serve": "Serve the web view, the HTTP API and MCP.",
        "mcp": "Give a model its memory as MCP tools, over stdio.",
        "token": "Make, list and revoke the server's tokens.",
    },
    "projections": {
        "worker": "Keep the projections current, until stopped.",
        "status": "Show what is behind, what has failed, and the holds and retention policies.",
        "retry": "Resume the jobs that have failed.",
        "replay": "Build projections again from the log, while the old ones serve.",
    },
    "db": {
        "doctor": "Check the connection, versions, schema, the login's privileges and projection lag.",
        "db": "Set up the schema, and manage the embedded Postgres.",
    },
}
