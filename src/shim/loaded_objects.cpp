#include "shim/loaded_objects.hpp"

#include <link.h>

#include <cstdint>
#include <cstring>
#include <span>

namespace gpuseat::shim {
namespace {

// Calls `visit` with each object in the order of loading, until it returns true.
template <typename Visit>
void for_each_object(Visit visit) {
  dl_iterate_phdr([](dl_phdr_info* object, size_t,
                     void* data) -> int { return (*static_cast<Visit*>(data))(*object); },
                  &visit);
}

const ElfW(Dyn) * dynamic_section(const dl_phdr_info& object) {
  for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type == PT_DYNAMIC) {
      return reinterpret_cast<const ElfW(Dyn)*>(object.dlpi_addr + segment.p_vaddr);
    }
  }
  return nullptr;
}

bool is_shim(const dl_phdr_info& object) {
  return dynamic_section(object) == _DYNAMIC;
}

template <typename Item>
const Item* dynamic_table(const dl_phdr_info& object, ElfW(Sxword) tag) {
  for (const auto* entry = dynamic_section(object); entry != nullptr && entry->d_tag != DT_NULL;
       ++entry) {
    if (entry->d_tag == tag) {
      // glibc has added the object's base to the address, and musl has not.
      ElfW(Addr) address = entry->d_un.d_ptr;
      if (address < object.dlpi_addr) {
        address += object.dlpi_addr;
      }
      return reinterpret_cast<const Item*>(address);
    }
  }
  return nullptr;
}

uint32_t gnu_hash(const char* name) {
  uint32_t hash = 5381;
  for (; *name != '\0'; ++name) {
    hash = hash * 33 + static_cast<unsigned char>(*name);
  }
  return hash;
}

void* find_function(const dl_phdr_info& object, const char* name) {
  struct HashTable {
    uint32_t bucket_count;
    uint32_t first_symbol;
    uint32_t filter_words;
    uint32_t filter_shift;
  };
  constexpr ElfW(Half) k_old_version = 0x8000;
  const auto* hashes = dynamic_table<HashTable>(object, DT_GNU_HASH);
  if (hashes == nullptr || hashes->bucket_count == 0) {
    return nullptr;
  }
  const auto* symbols = dynamic_table<ElfW(Sym)>(object, DT_SYMTAB);
  const auto* names = dynamic_table<char>(object, DT_STRTAB);
  const auto* versions = dynamic_table<ElfW(Half)>(object, DT_VERSYM);
  const auto* filter = reinterpret_cast<const ElfW(Addr)*>(hashes + 1);
  const auto* buckets = reinterpret_cast<const uint32_t*>(filter + hashes->filter_words);
  const uint32_t* chains = buckets + hashes->bucket_count;
  for (uint32_t i = buckets[gnu_hash(name) % hashes->bucket_count]; i != 0; ++i) {
    const ElfW(Sym)& symbol = symbols[i];
    if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
        (versions == nullptr || (versions[i] & k_old_version) == 0) &&
        std::strcmp(names + symbol.st_name, name) == 0) {
      return reinterpret_cast<void*>(object.dlpi_addr + symbol.st_value);
    }
    if ((chains[i - hashes->first_symbol] & 1) != 0) {  // the bucket's last
      break;
    }
  }
  return nullptr;
}

}  // namespace

const char* shim_path() {
  static const char* s_path = "";
  if (*s_path == '\0') {
    for_each_object([](const dl_phdr_info& object) {
      if (is_shim(object)) {
        s_path = object.dlpi_name;
      }
      return *s_path != '\0';
    });
  }
  return s_path;
}

void* find_in_later_objects(const char* name) {
  bool is_later = false;
  void* found = nullptr;
  for_each_object([&](const dl_phdr_info& object) {
    if (is_later) {
      found = find_function(object, name);
    }
    is_later |= is_shim(object);
    return found != nullptr;
  });
  return found;
}

}  // namespace gpuseat::shim
