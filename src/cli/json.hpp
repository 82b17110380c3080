#pragma once

#include "claim/overview.hpp"
#include "cli/seating.hpp"
#include "core/settings.hpp"

// The --json output of every command: one line each. Fields may be added, never changed.
namespace gpuseat::cli {

std::string seating_json(Seating& seating);
std::string overview_json(const Overview& overview);
std::string settings_json(const Settings& settings);

}  // namespace gpuseat::cli
