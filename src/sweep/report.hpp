#pragma once

#include <functional>

#include "sweep/job_table.hpp"
#include "sweep/logs.hpp"

// What a sweep prints at its end. It comes in pieces, so that its length costs no memory.
namespace gpuseat::sweep {

using Printer = std::function<void(std::string_view)>;

// For a terminal, give its width: lines are then cut, and a long table keeps only what went wrong.
void print_table(const JobTable& table, const Logs& logs, std::optional<size_t> width,
                 const Printer& print);

// `error` is what stopped the sweep, if anything did.
void print_json(const JobTable& table, const Logs& logs, const Error* error, const Printer& print);

std::string describe_outcome(const Job& job);    // "done", "exit 3", "interrupted"
std::string format_job_time(Duration duration);  // "0.25s", "45s", "3m20s"

}  // namespace gpuseat::sweep
