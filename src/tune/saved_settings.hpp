#pragma once

#include "tune/choices.hpp"

namespace gpuseat::tune {

// Throws unless save_choices could write `path` and lose nothing. Ask before the trials.
void check_save_path(const std::string& path);

// Writes a config file. In one that exists, the tuning settings are replaced and the rest stays.
void save_choices(const std::string& path, const Choices& choices);

}  // namespace gpuseat::tune
