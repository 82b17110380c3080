#pragma once

#include <functional>
#include <string>

namespace gpuseat {

// Something that is wrong, and what the user can do about it. With no cause, nothing is wrong.
struct Problem {
  std::string cause;
  std::string remedy;  // may be empty

  explicit operator bool() const { return !cause.empty(); }
  // "cause; remedy"
  std::string text() const { return remedy.empty() ? cause : cause + "; " + remedy; }
  // The same problem, with `words` before its cause.
  Problem after(const std::string& words) const { return {words + cause, remedy}; }
};

// What gpuseat tells the user while it goes on working.
struct Notice {
  enum class Kind {
    remark,
    waiting,  // whom a claim waits for
    seated,   // the end of such a wait
  };

  Problem problem;
  Kind kind = Kind::remark;
};

using NoticeSink = std::function<void(const Notice&)>;

}  // namespace gpuseat
