"""Multiple imputations of a table, each from its own draw of the parameters."""
