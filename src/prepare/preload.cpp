#include "prepare/preload.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <tuple>

#include "core/text.hpp"

namespace gpuseat {
namespace {

std::string parent_of(const std::string& path) {
  return path.substr(0, path.rfind('/'));
}

// The loader splits LD_PRELOAD at spaces and colons, and expands `$`. Nothing escapes them.
bool can_be_preloaded(std::string_view path) {
  return path.find_first_of(" :$") == std::string_view::npos;
}

// Another name for `directory`, in the user's cache.
std::optional<std::string> plain_alias(const std::string& directory) {
  const auto cache = xdg_directory("XDG_CACHE_HOME", ".cache");
  if (!cache || !can_be_preloaded(*cache)) {
    return std::nullopt;
  }
  const std::string alias =
      fmt::format("{}/gpuseat/shim-{:016x}", *cache, std::hash<std::string>()(directory));
  if (read_link(alias) != directory) {
    make_directories(parent_of(alias), 0700);
    std::ignore = symlink(directory.c_str(), alias.c_str());
  }
  return read_link(alias) == directory ? std::optional(alias) : std::nullopt;
}

}  // namespace

std::string library_directory() {
  return parent_of(parent_of(read_link("/proc/self/exe"))) + "/" GPUSEAT_SHIM_DIRECTORY;
}

Preload find_preload() {
  const std::string directory = library_directory();
  const std::string shim = directory + "/" GPUSEAT_SHIM_NAME;
  if (access(shim.c_str(), R_OK) != 0) {
    return {.problem = shim + " is missing; reinstall gpuseat"};
  }
  if (can_be_preloaded(shim)) {
    return {.directory = directory};
  }
  if (const auto alias = plain_alias(directory)) {
    return {.directory = *alias};
  }
  // The search path may hold spaces. It is the last resort, since scripts often overwrite it.
  if (directory.find_first_of(":;$") == std::string::npos) {
    return {.directory = directory, .needs_search_path = true};
  }
  return {.problem =
              shim + " cannot be preloaded from that path; install gpuseat under a plainer one"};
}

std::string shim_first(const std::string& directory, std::string others) {
  std::string list = directory.empty() ? GPUSEAT_SHIM_NAME : directory + "/" GPUSEAT_SHIM_NAME;
  std::ranges::replace(others, ' ', ':');
  for (const std::string_view library : split(others, ':')) {
    if (!library.empty() && !library.ends_with(GPUSEAT_SHIM_NAME)) {
      list.append(":").append(library);
    }
  }
  return list;
}

void add_preload(Environment& environment, const Preload& preload) {
  if (preload.needs_search_path) {
    environment.put_first("LD_LIBRARY_PATH", preload.directory);
  }
  environment.set("LD_PRELOAD", shim_first(preload.needs_search_path ? "" : preload.directory,
                                           std::string(environment_text("LD_PRELOAD"))));
}

}  // namespace gpuseat
