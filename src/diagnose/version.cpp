#include "diagnose/version.hpp"

#include <algorithm>

#include "util/text.hpp"

namespace gpuseat::diagnose {

Version::Version(std::initializer_list<int> parts) : m_parts(parts) {
  for (const int number : parts) {
    m_text += (m_text.empty() ? "" : ".") + std::to_string(number);
  }
}

Version Version::parse(std::string_view text) {
  constexpr size_t k_longest_number = 8;  // so that no sum of parts overflows
  Version version;
  while (true) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    if (digits.empty() || digits.size() > k_longest_number) {
      return version;
    }
    version.m_parts.push_back(parse_integer<int>(digits).value_or(0));
    version.m_text.append(version.m_text.empty() ? "" : ".").append(digits);
    text.remove_prefix(digits.size());
    if (!text.starts_with('.') && !text.starts_with(", ")) {
      return version;
    }
    text.remove_prefix(text[0] == '.' ? 1 : 2);
  }
}

Version Version::from_digits(std::string_view digits) {
  const int number = parse(digits).major();
  return number > 0 ? Version{number / 10, number % 10} : Version();
}

Version Version::from_cuda_code(int code) {
  return code > 0 ? Version{code / 1000, code % 1000 / 10} : Version();
}

Version Version::parse_cudnn(std::string_view text) {
  Version version = parse(text);
  const int code = version.major();
  if (code < 1000) {
    return version;
  }
  const int scale = code < 10000 ? 1000 : 10000;
  return {code / scale, code % scale / 100, code % 100};
}

std::strong_ordering operator<=>(const Version& a, const Version& b) {
  for (size_t index = 0; index < std::max(a.m_parts.size(), b.m_parts.size()); ++index) {
    if (a.part(index) != b.part(index)) {
      return a.part(index) <=> b.part(index);
    }
  }
  return std::strong_ordering::equal;
}

}  // namespace gpuseat::diagnose
