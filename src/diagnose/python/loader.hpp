#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>

#include "diagnose/python/elf.hpp"

namespace gpuseat::diagnose {

// A library's file, mapped into memory for reading.
struct SharedLibrary {
  std::string path;
  Elf elf;
  std::shared_ptr<void> mapping;  // which `elf` points into
  const SharedLibrary* loaded_by = nullptr;
};

// Nothing unless it is a library for this kind of machine.
std::optional<SharedLibrary> read_library(const std::string& path);

// Works out which files the dynamic loader would pick in a process, and runs none of their code.
class Loader {
public:
  // Starts with `program` and LD_PRELOAD.
  explicit Loader(const std::string& program);

  // As dlopen, called from `caller` or else the program. Null if there is no such library.
  const SharedLibrary* open(const std::string& name, const SharedLibrary* caller = nullptr);

  const SharedLibrary* loaded(const std::string& name) const;
  const std::deque<SharedLibrary>& libraries() const { return m_libraries; }
  const std::vector<std::string>& missing() const { return m_missing; }

private:
  const SharedLibrary* load(const std::string& name, const SharedLibrary* caller);
  std::vector<std::string> candidates(const std::string& name, const SharedLibrary* caller) const;

  std::string m_cache;
  const SharedLibrary* m_program = nullptr;
  std::deque<SharedLibrary> m_libraries;
  std::map<std::string, const SharedLibrary*> m_by_name;
  std::vector<std::string> m_missing;
};

}  // namespace gpuseat::diagnose
