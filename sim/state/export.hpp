#pragma once

// Everything else in a stand-in is hidden.
#define SIM_EXPORT extern "C" __attribute__((visibility("default")))

// A second name for a function defined in the same file.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is being declared.
#define SIM_ALIAS(name, target) SIM_EXPORT decltype(target) name __attribute__((alias(#target)))
