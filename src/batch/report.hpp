#pragma once

#include <string>

#include "batch/search.hpp"
#include "util/notice.hpp"

// A search in words.
namespace gpuseat::batch {

std::string describe_trial(const Search& search, const Trial& trial);
std::string describe_answer(const Search& search);

// For a search that has ended; no problem if it has an answer.
Problem why_no_answer(const Search& search);

// "the last size that fitted was 64", or that none has.
std::string describe_last_fit(const Search& search);

}  // namespace gpuseat::batch
