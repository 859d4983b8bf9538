//! HTTP for nodes.
