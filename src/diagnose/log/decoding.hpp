#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace gpuseat::diagnose {

// Takes a stream piece by piece. A piece is valid only during the call.
using Sink = std::function<void(std::string_view)>;

// Gives the next piece of a stream, and an empty one at its end.
using Source = std::function<std::string_view()>;

// Passes the text of a log to `sink`, inflated if it is gzip and converted if it is UTF-16.
// False if the gzip data is cut short or damaged; what came before has been passed on.
// Throws if the log is compressed in another way.
bool decode_log(const Source& source, const Sink& sink);

// A surrogate pair becomes one replacement character: no rule reads emoji.
void append_utf8(std::string& text, char16_t unit);

}  // namespace gpuseat::diagnose
