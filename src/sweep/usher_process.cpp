#include "sweep/usher_process.hpp"

#include <array>
#include <memory>

#include "cli/output.hpp"
#include "cli/seating.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "prepare/reach.hpp"
#include "sweep/growth.hpp"
#include "sweep/lines.hpp"

namespace gpuseat::sweep {
namespace {

using cli::Seating;
using std::to_string;

// The places of a grant's fields. Then come variables, as NAME=VALUE, or NAME to remove it.
enum GrantField { k_kind, k_seat_path, k_gpus, k_slice, k_card, k_cpus, k_first_variable };

uint64_t number(const std::string& field) {
  return parse_integer<uint64_t>(field).value_or(0);
}

Order decode_order(const std::vector<std::string>& fields) {
  Order order{.command = fields[0], .timeout = Duration(number(fields[1]))};
  if (fields.size() > 2) {
    order.outgrown = Ration{.slice = number(fields[2]), .card = number(fields[3])};
    order.must_run = number(fields[4]) != 0;
  }
  return order;
}

// The words only serve to tell whether the cap will reach the program, and which launcher it uses.
std::unique_ptr<Seating> take_seat(const Request& request, const std::string& command) {
  std::vector<std::string> words = apparent_words(command);
  if (words.empty() || !find_program(words[0])) {
    words.insert(words.begin(), "/bin/sh");
  }
  std::vector<char*> pointers = as_arguments(words);
  return std::make_unique<Seating>(request, Seating::Mode::claim,
                                   Occupant{.command = pointers.data()});
}

// Null if the order is for more than there is.
std::unique_ptr<Seating> fill(const Order& order, Request request) {
  request.timeout = order.timeout;
  if (!order.outgrown) {
    return take_seat(request, order.command);
  }
  std::vector<Request> choices = larger_requests(request, *order.outgrown);
  if (order.must_run) {
    choices.push_back(whole_card_request(request, *order.outgrown));
  }
  for (const Request& choice : choices) {
    try {
      return take_seat(choice, order.command);
    } catch (const RequestError&) {
      // It can never fit.
    }
  }
  return order.must_run ? take_seat(request, order.command) : nullptr;
}

void put_environment(const Environment& environment, std::vector<std::string>& fields) {
  for (const unsigned cpu : environment.cpus()) {
    fields[k_cpus] += fmt::format("{},", cpu);
  }
  for (const auto& [name, value] : environment.variables()) {
    fields.push_back(fmt::format("{}={}", name, value));
  }
  fields.insert(fields.end(), environment.removals().begin(), environment.removals().end());
}

Environment take_environment(const std::vector<std::string>& fields) {
  Environment environment;
  std::vector<unsigned> cpus;
  for (const std::string_view piece : split(fields[k_cpus], ',')) {
    if (const auto cpu = parse_integer<unsigned>(piece)) {
      cpus.push_back(*cpu);
    }
  }
  environment.bind(std::move(cpus));
  for (const std::string& variable : std::span(fields).subspan(k_first_variable)) {
    if (const size_t sign = variable.find('='); sign != std::string::npos) {
      environment.set(variable.substr(0, sign), variable.substr(sign + 1));
    } else {
      environment.unset(variable.c_str());
    }
  }
  return environment;
}

void hand_over(Seating& seating, const File& channel) {
  std::vector<std::string> fields(k_first_variable);
  fields[k_kind] = "grant";
  put_environment(seating.environment(), fields);
  Claim* claim = seating.claim();
  if (claim == nullptr) {
    send_message(channel, fields);
    return;
  }
  const std::vector<Device> devices = seating.describe_devices();
  std::vector<std::string> labels(devices.size());
  std::ranges::transform(devices, labels.begin(), &Device::label);
  fields[k_seat_path] = claim->publication->path();
  fields[k_gpus] = join(labels, ",");
  fields[k_slice] = to_string(
      claim->seat.exclusive ? 0 : std::ranges::min(claim->seat.shares, {}, &Share::bytes).bytes);
  fields[k_card] = to_string(std::ranges::min(devices, {}, &Device::total).total);
  const File guard = claim->publication->directory().guard_from_cleaner();
  const std::array files{claim->publication->descriptor(), guard.get()};
  if (!send_message(channel, fields, std::span(files).first(guard ? 2 : 1))) {
    throw Error("cannot pass a seat on to its job; check 'ulimit -n'");
  }
  claim->publication->leave();
}

}  // namespace

void serve_orders(const Request& request, const File& channel) {
  const auto send_failure = [&](const std::exception& error) {
    send_message(channel, std::vector<std::string>{kind_of(error), error.what()});
  };
  cli::forward_failures(send_failure);  // for a driver that hangs
  // NVML counts its users. While the last seating is kept, the next need not start it again.
  std::unique_ptr<Seating> last;
  try {
    while (const auto message = receive_message(channel)) {
      if (auto seating = fill(decode_order(message->fields), request)) {
        hand_over(*seating, channel);
        last = std::move(seating);
      } else {
        send_message(channel, std::vector<std::string>{"nothing larger", ""});
      }
    }
  } catch (const std::exception& error) {
    send_failure(error);
  }
}

std::vector<std::string> encode_order(const Order& order) {
  constexpr size_t k_enough_of_command = 4096;
  std::vector fields{order.command.substr(0, k_enough_of_command),
                     to_string(order.timeout.count())};
  if (order.outgrown) {
    fields.insert(fields.end(), {to_string(order.outgrown->slice), to_string(order.outgrown->card),
                                 order.must_run ? "1" : "0"});
  }
  return fields;
}

Answer decode_answer(Message message) {
  const std::vector<std::string>& fields = message.fields;
  const std::string& kind = fields[k_kind];
  if (fields.size() == 1) {  // from its standard error
    constexpr std::string_view k_prefix = "gpuseat: ";
    return Notice{std::string(trim(kind).substr(kind.starts_with(k_prefix) ? k_prefix.size() : 0))};
  }
  if (kind == "nothing larger") {
    return NothingLarger{};
  }
  if (kind == "request") {
    throw RequestError("{}", fields[1]);
  }
  if (kind == "no_gpu") {
    throw NoGpuError("{}", fields[1]);
  }
  if (kind == "timeout") {
    throw TimeoutError("{}", fields[1]);
  }
  if (kind != "grant") {
    throw Error("{}", fields[1]);
  }
  message.files.resize(2);
  return Grant{.environment = take_environment(fields),
               .gpus = fields[k_gpus],
               .ration = {.slice = number(fields[k_slice]), .card = number(fields[k_card])},
               .seat_path = fields[k_seat_path],
               .seat = std::move(message.files[0]),
               .guard = std::move(message.files[1])};
}

}  // namespace gpuseat::sweep
