#pragma once

#include <string>

#include "batch/trial_loop.hpp"

// What batch prints with --json, and the lines of search. Fields may be added, never changed.
namespace gpuseat::batch {

std::string result_json(const Findings& findings);

// Each throws a request error that shows a valid line.
std::vector<Bytes> parse_memory_line(std::string_view line);
Trial parse_trial_line(std::string_view line, BatchSize size, size_t cards);

// Asks for the next trial, or gives the result, and describes the last one.
std::string progress_json(const Search& search);

}  // namespace gpuseat::batch
