// The values that gpuseat::Seat takes, gives and throws. Include <gpuseat/seat.hpp> instead.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>

#define GPUSEAT_API __attribute__((visibility("default")))

namespace gpuseat {
inline namespace v1 {

// What is left out comes from the GPUSEAT_ variables and the config files, as for `gpuseat run`.
// With none of those, the seat is one whole GPU, and the wait has no end.
struct Options {
  std::optional<unsigned> gpus{};
  std::string memory{};  // like "8G" or "25%": reserved on each GPU, but not enforced
  std::string device{};  // like "0,2", or a UUID
  std::optional<std::chrono::milliseconds> timeout{};
  // Any setting that `gpuseat config` lists, like {"min_cc", "8.0"}.
  std::map<std::string, std::string> settings{};
  // Gets each notice, such as whom the claim waits for. If empty, they go to standard error.
  std::function<void(const std::string&)> notice{};
};

struct Gpu {
  unsigned index = 0;  // as nvidia-smi shows it
  std::string uuid;
  std::string name;
  std::uint64_t memory_total = 0;  // bytes
  std::uint64_t memory = 0;        // the bytes reserved; 0 for the whole GPU
};

// what() gives the cause, then the remedy.
class GPUSEAT_API ClaimError : public std::runtime_error {
public:
  enum class Kind {
    other,
    request,   // an option is wrong, or can never be met on this machine
    no_gpu,    // the machine offers this process no usable GPU
    timeout,   // no seat came free in time
    too_late,  // CUDA has already started in this process
  };

  ClaimError(Kind kind, const std::string& message) : std::runtime_error(message), m_kind(kind) {}

  Kind kind() const noexcept { return m_kind; }

private:
  Kind m_kind;
};

}  // namespace v1
}  // namespace gpuseat
