// {fmt}'s implementation, compiled once so that every other file needs only <fmt/core.h>.
// Distributions ship no static library of it, and a shared one would slow every launch.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

// Taking its address makes the compiler emit the one function that the other files call.
[[gnu::used]] static std::string (*const k_format)(fmt::string_view,
                                                   fmt::format_args) = fmt::vformat;
