// Usage: seated [MEMORY]
// Claims a GPU, or MEMORY of one, and keeps it until Enter is pressed.
#include <gpuseat/seat.hpp>
#include <iostream>

int main(int argc, char** argv) {
  gpuseat::Options options;
  options.memory = argc > 1 ? argv[1] : "";
  options.timeout = std::chrono::minutes(10);
  try {
    const gpuseat::Seat seat(options);
    for (const gpuseat::Gpu& gpu : seat.gpus()) {
      std::cout << "CUDA's device 0 is GPU " << gpu.index << ", " << gpu.name << std::endl;
    }
    std::cin.get();  // the CUDA work goes here
  } catch (const gpuseat::ClaimError& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
