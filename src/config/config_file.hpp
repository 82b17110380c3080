#pragma once

#include <string_view>

#include "config/settings.hpp"

namespace gpuseat {

// Adds the settings of one TOML document. Errors name `path` and the line.
void read_config(std::string_view text, std::string_view path, Source source, Settings& settings);

}  // namespace gpuseat
