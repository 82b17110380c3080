#pragma once

#include <string>
#include <string_view>
#include <vector>

// Looking at files, where one that cannot be read is the same as one that is not there.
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
