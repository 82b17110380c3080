#include "diagnose/files.hpp"

#include <algorithm>
#include <filesystem>

#include "util/system.hpp"

namespace gpuseat::diagnose {

namespace fs = std::filesystem;

std::string file_text(const std::string& path) {
  return read_file(path, size_t{4} << 20).value_or("");
}

bool is_directory(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::vector<std::string> directory_entries(const std::string& path) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (fs::directory_iterator entry(path, ignored); entry != end(entry); entry.increment(ignored)) {
    names.push_back(entry->path().filename());
  }
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  std::ranges::sort(names);
  return names;
}

std::string real_path(const std::string& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

std::string directory_of(std::string_view path) {
  return fs::path(path).parent_path();
}

std::string name_of(std::string_view path) {
  return fs::path(path).filename();
}

}  // namespace gpuseat::diagnose
