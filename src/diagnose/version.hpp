#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

namespace gpuseat::diagnose {

// Dotted numbers: a release, a driver, a compute capability. Missing parts compare as 0.
class Version {
public:
  Version() = default;
  Version(std::initializer_list<int> parts);

  // Reads the leading numbers of "2.10.0+cu128" or "8, 9, 2". Empty if there are none.
  static Version parse(std::string_view text);
  // "120" or "86", as in sm_120 and cu128: the last digit is the minor version.
  static Version from_digits(std::string_view digits);
  // 12080 is CUDA 12.8.
  static Version from_cuda_code(int code);
  // Also reads cuDNN's own codes: 8907 is 8.9.7, and 91002 is 9.10.2.
  static Version parse_cudnn(std::string_view text);

  explicit operator bool() const { return !m_parts.empty(); }
  int major() const { return part(0); }
  int minor() const { return part(1); }
  Version series() const { return {major(), minor()}; }
  const std::string& text() const { return m_text; }

  friend std::strong_ordering operator<=>(const Version& a, const Version& b);
  friend bool operator==(const Version& a, const Version& b) { return std::is_eq(a <=> b); }

private:
  int part(size_t index) const { return index < m_parts.size() ? m_parts[index] : 0; }

  std::vector<int> m_parts;
  std::string m_text;  // as written, since drivers have leading zeros
};

}  // namespace gpuseat::diagnose
