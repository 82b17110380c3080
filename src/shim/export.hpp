#pragma once

// Marks a wrapper. Everything else in the shim is hidden from the program.
#define GPUSEAT_EXPORT extern "C" __attribute__((visibility("default")))
