// The baseline for what the shim costs a process: a preloaded library that does nothing.
typedef int Nothing;
