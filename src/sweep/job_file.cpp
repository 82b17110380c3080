#include "sweep/job_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>

#include "core/error.hpp"
#include "core/hash.hpp"
#include "core/system.hpp"
#include "core/text.hpp"

namespace gpuseat::sweep {
namespace {

constexpr std::string_view k_byte_order_mark = "\xef\xbb\xbf";

void refuse_unless_text(std::string_view text, std::string_view name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw RequestError("{} is in UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'", name);
  }
  if (const size_t place = text.find('\0'); place != std::string_view::npos) {
    throw RequestError("{} has a NUL byte in line {}; give a UTF-8 text file of one command a line",
                       name, 1 + std::ranges::count(text.substr(0, place), '\n'));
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
      throw RequestError("cannot read {}: {}; give a file of one command a line", name,
                         std::strerror(errno));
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
      throw RequestError("{} is larger than {}; split it", name, format_size(k_largest));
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
  // Not a hash table, whose ceil() would make every launch load libm.
  std::map<JobId, size_t> copies;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (!begins_job(lines[i])) {
      continue;
    }
    const size_t line = i + 1;
    std::string command(clean(lines[i]));
    while (continues(command)) {
      if (++i == lines.size() || clean(lines[i]).empty()) {
        throw RequestError("line {} of {} ends in a backslash, but nothing follows; remove it", i,
                           name);
      }
      // Its indentation may be all that parts two words.
      const std::string_view rest = clean(lines[i]);
      command.append("\n").append(lines[i].data(), rest.data() + rest.size());
    }
    const JobId first = stable_hash(command);
    jobs.push_back({.id = stable_hash(fmt::format("\n{}", copies[first]++), first),
                    .line = line,
                    .command = UnforkedString(command)});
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
    throw RequestError("cannot open {}: {}; give a file of one command a line", name,
                       std::strerror(errno));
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
