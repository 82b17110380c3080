#include "batch/logs.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "util/error.hpp"
#include "util/system.hpp"
#include "util/text.hpp"

namespace gpuseat::batch {
namespace {

[[noreturn]] void fail_to_write(std::string_view place) {
  throw Error("cannot keep the trials' output in {}: {}", place, std::strerror(errno))
      .with_remedy("set TMPDIR to another directory");
}

}  // namespace

void copy_log_without(std::string_view text, const std::string& from, const std::string& to) {
  const File log(open(from.c_str(), O_RDONLY | O_CLOEXEC));
  const File copy(open(to.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  char block[1 << 16];
  std::string line;
  for (ssize_t length = 1; length > 0;) {
    length = std::max<ssize_t>(read(log.get(), block, sizeof block), 0);
    std::string kept;
    const auto end_line = [&] {
      if (line.find(text) == std::string::npos) {
        kept += line;
      }
      line.clear();
    };
    for (const char next : std::string_view(block, static_cast<size_t>(length))) {
      line += next;
      if (next == '\n' || next == '\r' || line.size() >= sizeof block) {
        end_line();
      }
    }
    if (length == 0) {
      end_line();
    }
    if (!copy || !write_all(copy.get(), kept)) {
      fail_to_write(to);
    }
  }
}

}  // namespace gpuseat::batch
