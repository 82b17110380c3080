#pragma once

#include <string>
#include <string_view>

namespace gpuseat {

// Goes before the answer of why_preload_misses in a notice.
constexpr std::string_view k_uncapped_notice =
    "the memory is reserved, but the cap is not enforced: ";

// Why a preloaded library would not reach the command's CUDA calls; empty if it would.
std::string why_preload_misses(char* const* command);

}  // namespace gpuseat
