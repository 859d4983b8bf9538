//! DNS for the cluster's own names, and forwarding for its machines.
