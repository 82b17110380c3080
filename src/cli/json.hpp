#pragma once

#include "claim/overview.hpp"
#include "config/settings.hpp"
#include "job/prepared_job.hpp"
#include "prepare/tuning/review.hpp"

// The --json output of every command: one line each. Fields may be added, never changed.
namespace gpuseat::cli {

std::string job_json(const PreparedJob& job);
std::string explained_job_json(const PreparedJob& job, const std::vector<Remark>& remarks);
std::string overview_json(const Overview& overview);
std::string settings_json(const Settings& settings);
std::string ended_seat_json(RecordId id);

// From now on, an error that ends the program is also its answer on standard output.
void print_failures_as_json();

// The kernel.json that tells Jupyter how to start a Python kernel.
std::string kernel_spec_json(const std::string& display_name, const std::vector<std::string>& argv);

}  // namespace gpuseat::cli
