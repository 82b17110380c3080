#pragma once

#include <cstddef>
#include <string>
#include <vector>

// Memory that a child process does not get, and must not touch. Every job takes two forks, which
// copy the page tables, so whatever grows with the number of jobs belongs here.
namespace gpuseat::sweep {

// Aligned for any type, and kept until the process ends. For one thread only.
void* allocate_unforked(size_t size);

template <typename Value>
struct Unforked {
  using value_type = Value;

  Unforked() = default;
  template <typename Other>
  explicit Unforked(const Unforked<Other>&) {}

  Value* allocate(size_t count) {
    return static_cast<Value*>(allocate_unforked(sizeof(Value[1]) * count));
  }
  void deallocate(Value*, size_t) {}

  friend bool operator==(const Unforked&, const Unforked&) = default;
};

using UnforkedString = std::basic_string<char, std::char_traits<char>, Unforked<char>>;

template <typename Value>
using UnforkedVector = std::vector<Value, Unforked<Value>>;

}  // namespace gpuseat::sweep
