#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace gpuseat::diagnose {

// Takes a text piece by piece. A piece is valid only during the call.
using Sink = std::function<void(std::string_view)>;

// What kept a log from being read as it was written.
struct LogFaults {
  bool damaged_gzip = false;  // it is cut short or corrupt, and only its start was passed on
  bool unmarked_utf16 =
      false;  // it looks like UTF-16 without a byte order mark, and is unconverted
};

// Passes the text of a log to `sink`: inflated if it is gzip, and converted to UTF-8 if it starts
// with UTF-16's byte order mark. The path "-" is standard input. Throws an Error, which does not
// name the log, if it cannot be read or is compressed in another way.
LogFaults read_log_file(const std::string& path, const Sink& sink);

}  // namespace gpuseat::diagnose
