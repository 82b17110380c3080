#pragma once

#include <array>
#include <span>

#include "abi/marks.hpp"

// Keeps the job's seat, and those it is nested in, alive for as long as this process lives.
namespace gpuseat::shim {

constexpr int k_deepest_nesting = 8;

// Takes this process's own lock on the seats that the environment names, if they are alive.
void join_seats();

// The mapped files of this process's seats, the innermost first.
using Seats = std::span<const layout::Header* const>;
Seats joined_seats();

const char* seat_directory();

// A new description of the seat's file, with no lock; -1 if it cannot be opened.
int open_seat(uint64_t id, int access = O_RDWR);

// Whether a program that this process executes could open the seat's file.
bool child_can_join(uint64_t id);

// Writes the id's 16 digits and a terminator, and returns the terminator's place.
char* write_id(char* text, uint64_t id);

// Makes sure that a program executed next inherits the seats, even if every descriptor was closed.
// Returns their descriptors, with -1 in unused places. Changes no memory, so it is safe after
// vfork.
std::array<int, k_deepest_nesting> pass_seats_on();

// Marks each of the seats, by the descriptors that pass_seats_on() left. False if they had the
// mark.
bool mark_seats(layout::Mark mark);

// The opposite of pass_seats_on(), for a child that leaves the seat.
void close_seats_on_exec();

}  // namespace gpuseat::shim
