// Checks the C++ library on a machine with two idle GPUs. Prints what is wrong, if anything.
#include <dlfcn.h>

#include <cstdlib>
#include <gpuseat/seat.hpp>
#include <iostream>

namespace {

using gpuseat::Options;
using gpuseat::Seat;
using Kind = gpuseat::ClaimError::Kind;
using namespace std::chrono_literals;

#define CHECK(condition) ((condition) || std::cout << "failed: " #condition "\n")

std::string mask() {
  const char* value = std::getenv("CUDA_VISIBLE_DEVICES");
  return value != nullptr ? value : "unset";
}

bool refuses(const Options& options, Kind kind, const char* words) {
  const std::string before = mask();
  try {
    const Seat seat(options);
  } catch (const gpuseat::ClaimError& error) {
    return error.kind() == kind && std::string(error.what()).find(words) != std::string::npos &&
           mask() == before;
  }
  return false;
}

void check_life() {
  std::string notices;
  Seat first(
      {.memory = "2G", .device = "0", .notice = [&](const std::string& text) { notices += text; }});
  CHECK(mask() == "0" && first.gpus().at(0).memory == 2ULL << 30);
  CHECK(notices.find("not enforced") != std::string::npos);
  {
    const Seat moved = std::move(first);
    CHECK(mask() == "0" && moved.gpus().size() == 1);
  }
  CHECK(mask() == "unset" && std::getenv("GPUSEAT_SEAT") == nullptr);

  first = Seat({.gpus = 2});
  first = Seat({.device = "1"});
  CHECK(mask() == "1");
  first.release();
  CHECK(mask() == "unset" && std::getenv("GPUSEAT_SEAT") == nullptr);

  Seat both({.gpus = 2, .timeout = 0s});
  CHECK(both.gpus().size() == 2 && both.gpus().at(1).name == "Test Card");
  unsetenv("GPUSEAT_SEAT");  // so that the next claim is a rival, and not nested
  CHECK(refuses({.timeout = 20ms, .settings = {{"quiet", "true"}}}, Kind::timeout, "held by"));
  both.release();
  both.release();
  CHECK(both.gpus().empty() && mask() == "unset");
  CHECK(Seat({.settings = {{"cpu", "true"}}}).gpus().empty());
}

void check_refusals() {
  CHECK(refuses({.gpus = 0}, Kind::request, "Options::gpus"));
  CHECK(refuses({.gpus = 3}, Kind::request, "only 2"));
  CHECK(refuses({.memory = "8"}, Kind::request, "Options::memory"));
  CHECK(refuses({.device = "5"}, Kind::request, "Options::device"));
  CHECK(refuses({.timeout = -1s}, Kind::request, "Options::timeout"));
  CHECK(refuses({.settings = {{"mincc", "8.0"}}}, Kind::request, "mincc"));
  CHECK(refuses({.settings = {{"exclude", "0,1"}}}, Kind::no_gpu, "excluded"));

  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  CHECK(!Seat().gpus().empty());
  CHECK(reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0) == 0);
  CHECK(refuses({}, Kind::too_late, "already started"));
}

// On a full machine: claims as many times as each line of input says.
void retry() {
  for (int retries = 0; std::cin >> retries;) {
    bool all_timed_out = true;
    while (retries-- > 0) {
      all_timed_out &=
          refuses({.timeout = 3ms, .settings = {{"quiet", "true"}}}, Kind::timeout, "held by");
    }
    std::cout << (all_timed_out ? "all timed out" : "one did not time out") << std::endl;
  }
}

}  // namespace

int main(int argc, char** /*argv*/) {
  try {
    if (argc > 1) {
      retry();
      return 0;
    }
    check_life();
    check_refusals();
  } catch (const std::exception& error) {
    std::cout << error.what() << '\n';
  }
}
