#include "sweep/job_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <unordered_map>

#include "util/error.hpp"
#include "util/hash.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::sweep {
namespace {

constexpr std::string_view k_byte_order_mark = "\xef\xbb\xbf";

void refuse_unless_text(std::string_view text, std::string_view name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw request_error("{} is in UTF-16", name)
        .with_remedy("convert it with 'iconv -f UTF-16 -t UTF-8'");
  }
  if (const size_t place = text.find('\0'); place != std::string_view::npos) {
    throw request_error("{} has a NUL byte in line {}", name,
                        1 + std::ranges::count(text.substr(0, place), '\n'))
        .with_remedy("give a UTF-8 text file of one command a line");
  }
}

// Files that were joined with cat have a mark in the middle.
std::string_view clean(std::string_view line) {
  return trim(line.substr(line.starts_with(k_byte_order_mark) ? k_byte_order_mark.size() : 0));
}

bool begins_job(std::string_view line) {
  return !clean(line).empty() && !clean(line).starts_with('#');
}

bool continues(std::string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

std::string read_all(int input, std::string_view name) {
  constexpr size_t k_largest = 256 * k_mib;
  std::string text;
  std::array<char, 16384> buffer;
  for (ssize_t length = 0; (length = read(input, buffer.data(), buffer.size())) != 0;) {
    if (length < 0 && errno != EINTR && errno != EAGAIN) {
      throw request_error("cannot read {}: {}", name, std::strerror(errno))
          .with_remedy("give a file of one command a line");
    }
    if (length < 0) {
      pollfd waited{.fd = input, .events = POLLIN};
      poll(&waited, 1, -1);
      continue;
    }
    text.append(buffer.data(), length);
    if (std::memchr(buffer.data(), '\0', length) != nullptr) {
      break;  // it will be refused, and may be endless
    }
    if (text.size() > k_largest) {
      throw request_error("{} is larger than {}", name, format_size(k_largest))
          .with_remedy("split it");
    }
  }
  return text;
}

}  // namespace

Jobs parse_jobs(std::string_view text, std::string_view name) {
  refuse_unless_text(text, name);
  const auto lines = split(text, text.find('\n') != std::string_view::npos ? '\n' : '\r');
  Jobs jobs;
  jobs.reserve(std::ranges::count_if(lines, begins_job));
  std::unordered_map<JobId, size_t> copies;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (!begins_job(lines[i])) {
      continue;
    }
    const size_t line = i + 1;
    std::string command(clean(lines[i]));
    while (continues(command)) {
      if (++i == lines.size() || clean(lines[i]).empty()) {
        throw request_error("line {} of {} ends in a backslash, but nothing follows", i, name)
            .with_remedy("remove it");
      }
      // Its indentation may be all that parts two words.
      const std::string_view rest = clean(lines[i]);
      command.append("\n").append(lines[i].data(), rest.data() + rest.size());
    }
    const JobId first = stable_hash(command);
    jobs.push_back({.id = stable_hash(fmt::format("\n{}", copies[first]++), first),
                    .line = line,
                    .command = command});
  }
  return jobs;
}

Jobs read_jobs(const std::string& path) {
  if (path == "-") {
    return parse_jobs(read_all(STDIN_FILENO, "standard input"), "standard input");
  }
  const std::string name = shell_quote(path);
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) {
    throw request_error("cannot open {}: {}", name, std::strerror(errno))
        .with_remedy("give a file of one command a line");
  }
  return parse_jobs(read_all(file.get(), name), name);
}

std::string default_logs_directory(const std::string& path) {
  // A shell's <(...) has a number for a name, and not always the same.
  const bool is_stream =
      path == "-" || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
  return (is_stream ? "stdin" : path.substr(path.rfind('/') + 1)) + ".logs";
}

}  // namespace gpuseat::sweep
