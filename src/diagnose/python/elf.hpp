#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace gpuseat::diagnose {

// Reads a 64-bit shared library or program. Any bytes are safe: what is malformed is left out.
// Every view that it gives points into them.
class Elf {
public:
  static std::optional<Elf> parse(std::string_view bytes);

  uint16_t machine = 0;
  std::string_view soname, rpath, runpath;
  std::vector<std::string_view> needed;
  std::string_view constants;  // its .rodata

  // The symbols that it cannot be loaded without, and those that it defines.
  std::vector<std::string_view> imports() const { return symbols(false); }
  std::vector<std::string_view> exports() const { return symbols(true); }

private:
  void read_dynamic(std::string_view entries, std::string_view names);
  std::vector<std::string_view> symbols(bool defined) const;

  std::string_view m_symbols, m_symbol_names;
};

// The paths that the bytes of /etc/ld.so.cache give for a library's name.
std::vector<std::string_view> cached_library_paths(std::string_view cache, std::string_view name);

}  // namespace gpuseat::diagnose
