#include "diagnose/python/elf.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>

namespace gpuseat::diagnose {
namespace {

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size = UINT64_MAX) {
  return offset <= bytes.size() ? bytes.substr(offset, size) : "";
}

// All zeros if it lies outside.
template <typename Record>
Record record(std::string_view bytes, uint64_t index = 0) {
  Record result{};
  if (index < bytes.size() / sizeof result) {
    std::memcpy(&result, bytes.data() + index * sizeof result, sizeof result);
  }
  return result;
}

std::string_view text_at(std::string_view names, uint64_t offset) {
  constexpr size_t k_longest = size_t{1} << 16;
  const std::string_view rest = slice(names, offset, k_longest);
  return rest.substr(0, rest.find('\0'));
}

}  // namespace

std::optional<Elf> Elf::parse(std::string_view bytes) {
  const auto header = record<Elf64_Ehdr>(bytes);
  if (!bytes.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return std::nullopt;
  }
  const std::string_view sections = slice(bytes, header.e_shoff);
  const auto contents = [&](uint64_t index) {
    const auto section = record<Elf64_Shdr>(sections, index);
    return slice(bytes, section.sh_offset, section.sh_size);
  };
  Elf elf;
  elf.machine = header.e_machine;
  std::optional<unsigned> dynamic;
  for (unsigned index = 0; index < header.e_shnum; ++index) {
    const auto section = record<Elf64_Shdr>(sections, index);
    if (section.sh_type == SHT_DYNAMIC) {
      dynamic = index;
    } else if (section.sh_type == SHT_DYNSYM) {
      elf.m_symbols = contents(index);
      elf.m_symbol_names = contents(section.sh_link);
    } else if (text_at(contents(header.e_shstrndx), section.sh_name) == ".rodata") {
      elf.constants = contents(index);
    }
  }
  if (dynamic) {
    elf.read_dynamic(contents(*dynamic), contents(record<Elf64_Shdr>(sections, *dynamic).sh_link));
  }
  return elf;
}

void Elf::read_dynamic(std::string_view entries, std::string_view names) {
  Elf64_Dyn entry{};
  for (size_t index = 0; (entry = record<Elf64_Dyn>(entries, index)).d_tag != DT_NULL; ++index) {
    if (entry.d_tag == DT_NEEDED) {
      needed.push_back(text_at(names, entry.d_un.d_val));
    } else if (entry.d_tag == DT_SONAME) {
      soname = text_at(names, entry.d_un.d_val);
    } else if (entry.d_tag == DT_RPATH) {
      rpath = text_at(names, entry.d_un.d_val);
    } else if (entry.d_tag == DT_RUNPATH) {
      runpath = text_at(names, entry.d_un.d_val);
    }
  }
}

std::vector<std::string_view> Elf::symbols(bool defined) const {
  std::vector<std::string_view> names;
  for (size_t index = 1; index < m_symbols.size() / sizeof(Elf64_Sym); ++index) {
    const auto symbol = record<Elf64_Sym>(m_symbols, index);
    const bool is_export = symbol.st_shndx != SHN_UNDEF;
    const bool is_import = !is_export && ELF64_ST_BIND(symbol.st_info) != STB_WEAK;
    if (defined ? is_export : is_import) {
      names.push_back(text_at(m_symbol_names, symbol.st_name));
    }
  }
  return names;
}

std::vector<std::string_view> cached_library_paths(std::string_view cache, std::string_view name) {
  struct Header {
    char magic[20];
    uint32_t count;
    uint32_t unused[6];
  };
  struct Entry {
    uint32_t flags, name, path;
    uint32_t unused[3];
  };
  // Before glibc 2.32, a table in an older format comes first.
  cache = slice(cache, cache.find("glibc-ld.so.cache1.1"));
  const std::string_view entries = slice(cache, sizeof(Header));
  const size_t count =
      std::min<size_t>(record<Header>(cache).count, entries.size() / sizeof(Entry));
  std::vector<std::string_view> paths;
  for (size_t index = 0; index < count; ++index) {
    if (const auto entry = record<Entry>(entries, index); text_at(cache, entry.name) == name) {
      paths.push_back(text_at(cache, entry.path));
    }
  }
  return paths;
}

}  // namespace gpuseat::diagnose
