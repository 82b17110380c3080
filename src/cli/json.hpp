#pragma once

#include "claim/overview.hpp"
#include "cli/seating.hpp"
#include "core/error.hpp"
#include "core/settings.hpp"
#include "tune/review.hpp"

// The --json output of every command: one line each. Fields may be added, never changed.
namespace gpuseat::cli {

std::string seating_json(Seating& seating);
std::string explained_seating_json(Seating& seating, const std::vector<Remark>& remarks);
std::string overview_json(const Overview& overview);
std::string settings_json(const Settings& settings);
std::string error_json(const Error& error);

// The kernel.json that tells Jupyter how to start a Python kernel.
std::string kernel_spec_json(const std::string& display_name, const std::vector<std::string>& argv);

}  // namespace gpuseat::cli
