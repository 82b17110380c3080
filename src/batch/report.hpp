#pragma once

#include <string>

#include "batch/search.hpp"

// A search in words.
namespace gpuseat::batch {

std::string describe_trial(const Search& search, const Trial& trial);
std::string describe_answer(const Search& search);

// For a search that has ended without one.
std::string why_no_answer(const Search& search);

// "the last size that fitted was 64", or that none has.
std::string describe_last_fit(const Search& search);

}  // namespace gpuseat::batch
