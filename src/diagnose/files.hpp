#pragma once

#include <string>
#include <string_view>
#include <vector>

// File queries that never throw: a file that cannot be read counts as missing.
namespace gpuseat::diagnose {

std::string file_text(const std::string& path);
bool is_directory(const std::string& path);

// Sorted names, without those that start with a dot.
std::vector<std::string> directory_entries(const std::string& path);

// Without links and "..". Empty if there is no such file.
std::string real_path(const std::string& path);

std::string directory_of(std::string_view path);
std::string name_of(std::string_view path);

}  // namespace gpuseat::diagnose
