#include "prepare/preload.hpp"

#include <sys/stat.h>

#include <chrono>
#include <thread>

#include "util/error.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

using namespace std::chrono_literals;

// Set by keep_support_files().
std::optional<std::string>& kept_copy() {
  static std::optional<std::string> directory;
  return directory;
}

// Python imports anything that is in the hook's directory.
Problem problem_with_installed_files() {
  const std::string directory = installed_directory();
  Problem problem = why_unusable(directory + "/" GPUSEAT_SHIM_NAME);
  if (!problem) {
    problem = why_unusable(directory);
  }
  for (const char* name :
       {"/python", "/python/sitecustomize.py", "/python/_gpuseat_hook",
        "/python/_gpuseat_hook/__init__.py", "/gpuseat-handoff", "/gpuseat-rank-cores"}) {
    if (!problem) {
      problem = why_unusable(directory + name, directory);
    }
  }
  return problem;
}

// Differs once the shim has been replaced or written to. Zero while there is none.
int64_t installed_shim_stamp() {
  struct stat status {};
  stat((installed_directory() + "/" GPUSEAT_SHIM_NAME).c_str(), &status);
  return status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
}

// That of the shim when the files were last found usable.
int64_t g_usable_stamp = 0;

// An installer removes the files and then writes them anew, which takes it a moment.
void await_reinstall() {
  const auto deadline = std::chrono::steady_clock::now() + 15s;
  while (g_usable_stamp != 0 && installed_shim_stamp() != g_usable_stamp) {
    const int64_t stamp = installed_shim_stamp();
    std::this_thread::sleep_for(250ms);
    const Problem problem = problem_with_installed_files();
    if (!problem && installed_shim_stamp() == stamp) {
      g_usable_stamp = stamp;
    } else if (problem && std::chrono::steady_clock::now() > deadline) {
      throw Error(Error::Kind::other,
                  problem.after("the job was not started, as gpuseat was removed meanwhile: "));
    }
  }
}

}  // namespace

std::string library_directory() {
  if (const auto copy = inherited_support_files()) {
    return *copy;
  }
  if (const Problem problem = problem_with_installed_files()) {
    throw Error(Error::Kind::other, problem);
  }
  return installed_directory();
}

void keep_support_files() {
  if (const Preload preload = find_preload(); preload.directory == installed_directory()) {
    kept_copy() = copy_support_files();
  } else if (!preload.problem) {
    kept_copy() = preload.directory;
  }
}

Preload find_preload() {
  if (const auto& copy = kept_copy(); copy && file_exists(*copy + "/" GPUSEAT_SHIM_NAME)) {
    return {.directory = *copy};
  }
  if (const auto copy = inherited_support_files()) {
    return {.directory = *copy};
  }
  await_reinstall();
  const int64_t stamp = installed_shim_stamp();
  if (Problem problem = problem_with_installed_files()) {
    return {.problem = std::move(problem)};
  }
  g_usable_stamp = stamp;
  const std::string directory = installed_directory();
  if (can_be_preloaded(directory)) {
    return {.directory = directory};
  }
  if (const auto copy = copy_support_files()) {
    return {.directory = *copy};
  }
  // The search path may hold spaces. It is the last resort, since scripts often overwrite it.
  if (directory.find_first_of(":;$") == std::string::npos) {
    return {.directory = directory, .needs_search_path = true};
  }
  return {.problem = {directory + "/" GPUSEAT_SHIM_NAME " cannot be preloaded from that path",
                      "install gpuseat under a plainer one"}};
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
  if (preload.directory == installed_directory()) {
    await_reinstall();
  }
  if (preload.needs_search_path) {
    environment.put_first("LD_LIBRARY_PATH", preload.directory);
  }
  environment.set("LD_PRELOAD",
                  shim_first(preload.needs_search_path ? "" : preload.directory,
                             std::string(environment.inherited().text("LD_PRELOAD"))));
}

}  // namespace gpuseat
