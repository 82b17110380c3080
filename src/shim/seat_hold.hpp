#pragma once

// Keeps the job's seat, and those it is nested in, alive for as long as this process lives.
namespace gpuseat::shim {

constexpr int k_deepest_nesting = 8;

// Takes this process's own hold on the seats that the environment names, if they are alive.
void join_seats();

// A descriptor for each of this process's seats.
struct Holds {
  int descriptors[k_deepest_nesting];
  int count;
};

// Makes sure that a program executed next inherits the seats, even if every descriptor was closed.
// Changes no memory, so it is safe after vfork.
Holds pass_seats_on();

}  // namespace gpuseat::shim
