"""Import exports of conversations, such as ChatGPT's and Claude's."""
