#pragma once

#include "claim/overview.hpp"

namespace gpuseat::cli {

// What the terminal can show.
struct TextStyle {
  size_t width = 80;
  bool colour = false;
  bool blocks = false;  // draw bars with Unicode blocks
};

// No line is wider than the style's width.
std::string status_text(const Overview& overview, const TextStyle& style);

}  // namespace gpuseat::cli
