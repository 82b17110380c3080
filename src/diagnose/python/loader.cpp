#include "diagnose/python/loader.hpp"

#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "diagnose/files.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::diagnose {
namespace {

#if defined(__aarch64__)
constexpr uint16_t k_machine = EM_AARCH64;
constexpr std::string_view k_triplet = "aarch64-linux-gnu";
#elif defined(__powerpc64__)
constexpr uint16_t k_machine = EM_PPC64;
constexpr std::string_view k_triplet = "powerpc64le-linux-gnu";
#else
constexpr uint16_t k_machine = EM_X86_64;
constexpr std::string_view k_triplet = "x86_64-linux-gnu";
#endif

std::string expand_origin(std::string_view directory, const SharedLibrary* owner) {
  for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
    if (owner != nullptr && directory.starts_with(token)) {
      return directory_of(owner->path).append(directory.substr(token.size()));
    }
  }
  return std::string(directory.empty() ? "." : directory);
}

}  // namespace

std::optional<SharedLibrary> read_library(const std::string& path) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return std::nullopt;
  }
  const auto size = static_cast<size_t>(status.st_size);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED) {
    return std::nullopt;
  }
  std::shared_ptr<void> mapping(address, [size](void* mapped) { munmap(mapped, size); });
  std::optional<Elf> elf = Elf::parse({static_cast<const char*>(address), size});
  if (!elf || elf->machine != k_machine) {
    return std::nullopt;
  }
  return SharedLibrary{path, std::move(*elf), std::move(mapping)};
}

Loader::Loader(const std::string& program) : m_cache(file_text("/etc/ld.so.cache")) {
  m_program = load(real_path(program), nullptr);
  std::string preloads(environment_text("LD_PRELOAD"));
  std::ranges::replace(preloads, ' ', ':');
  for (const std::string_view name : split(preloads, ':')) {
    open(std::string(name));
  }
  m_missing.clear();
}

const SharedLibrary* Loader::open(const std::string& name, const SharedLibrary* caller) {
  size_t next = m_libraries.size();
  const SharedLibrary* opened = load(name, caller != nullptr ? caller : m_program);
  // Breadth first, as the real one: the first to ask for a name decides which file it means.
  for (; next < m_libraries.size(); ++next) {
    for (const std::string_view needed : m_libraries[next].elf.needed) {
      load(std::string(needed), &m_libraries[next]);
    }
  }
  return opened;
}

const SharedLibrary* Loader::loaded(const std::string& name) const {
  const auto found = m_by_name.find(name);
  return found != m_by_name.end() ? found->second : nullptr;
}

const SharedLibrary* Loader::load(const std::string& name, const SharedLibrary* caller) {
  if (const SharedLibrary* library = loaded(name)) {
    return library;
  }
  for (const std::string& path : candidates(name, caller)) {
    if (std::optional<SharedLibrary> read = read_library(path)) {
      SharedLibrary& library = m_libraries.emplace_back(std::move(*read));
      library.loaded_by = caller;
      m_by_name.emplace(name, &library);
      m_by_name.emplace(library.elf.soname.empty() ? name_of(path) : library.elf.soname, &library);
      return &library;
    }
  }
  if (std::ranges::count(m_missing, name) == 0) {
    m_missing.push_back(name);
  }
  return nullptr;
}

std::vector<std::string> Loader::candidates(const std::string& name,
                                            const SharedLibrary* caller) const {
  if (name.empty() || name.find('/') != std::string::npos) {
    return {name};
  }
  std::vector<std::string> paths;
  const auto search = [&](std::string_view list, const SharedLibrary* owner) {
    for (const std::string_view directory : split(list, ':')) {
      if (!list.empty()) {
        paths.push_back(expand_origin(directory, owner) + "/" + name);
      }
    }
  };
  // The RPATHs of the caller and of what loaded it come before LD_LIBRARY_PATH. If the caller has a
  // RUNPATH, they are ignored, and the RUNPATH comes after LD_LIBRARY_PATH.
  const bool has_runpath = caller != nullptr && !caller->elf.runpath.empty();
  for (const auto* owner = caller; owner != nullptr && !has_runpath; owner = owner->loaded_by) {
    search(owner->elf.runpath.empty() ? owner->elf.rpath : "", owner);
  }
  search(environment_text("LD_LIBRARY_PATH"), m_program);
  search(has_runpath ? caller->elf.runpath : "", caller);
  for (const std::string_view path : cached_library_paths(m_cache, name)) {
    paths.emplace_back(path);
  }
  search(fmt::format("/lib/{0}:/usr/lib/{0}:/lib64:/usr/lib64:/lib:/usr/lib", k_triplet), nullptr);
  return paths;
}

}  // namespace gpuseat::diagnose
