//! Which loader and file a node gets now.
