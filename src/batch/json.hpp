#pragma once

#include <span>
#include <string>

#include "batch/runner.hpp"

// What batch prints with --json, and the lines of search. Fields may be added, never changed.
namespace gpuseat::batch {

// `failure` is why there is no answer, if there is none.
std::string result_json(const Search& search, std::span<const TrialResult> results,
                        const std::string& failure);

// Each throws a RequestError that shows a valid line.
std::vector<Bytes> parse_memory_line(std::string_view line);
Trial parse_trial_line(std::string_view line, BatchSize size, size_t cards);

// Asks for the next trial, or gives the result, and describes the last one.
std::string progress_json(const Search& search);

}  // namespace gpuseat::batch
