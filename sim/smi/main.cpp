// nvidia-smi's -L and --query-gpu, answered through NVML as the real one does.
#include <cstdio>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "nvml/types.hpp"

extern "C" {
nvmlReturn_t nvmlInit_v2();
const char* nvmlErrorString(nvmlReturn_t);
nvmlReturn_t nvmlSystemGetDriverVersion(char*, unsigned);
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned*);
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned, nvmlDevice_t*);
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t, char*, unsigned);
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t, char*, unsigned);
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t, nvmlMemory_v2_t*);
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t, nvmlUtilization_t*);
nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t, int*, int*);
nvmlReturn_t nvmlDeviceGetDisplayActive(nvmlDevice_t, int*);
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t, int, unsigned*);
}

namespace {

constexpr const char* k_unknown = "[N/A]";

struct Query {
  std::vector<std::string> fields;
  bool list = false;
  bool header = true;
  bool units = true;
};

struct Value {
  std::string text;  // Empty for a field that does not exist.
  const char* unit = "";
};

Value number(nvmlReturn_t status, unsigned long long value, const char* unit) {
  return status == NVML_SUCCESS ? Value{std::to_string(value), unit} : Value{k_unknown};
}

Value read_memory(nvmlDevice_t card, unsigned long long nvmlMemory_v2_t::*part) {
  nvmlMemory_v2_t memory{};
  memory.version = sizeof memory | 2 << 24;
  const nvmlReturn_t status = nvmlDeviceGetMemoryInfo_v2(card, &memory);
  return number(status, memory.*part >> 20, " MiB");
}

Value read_field(std::string_view field, unsigned index, nvmlDevice_t card) {
  char text[96] = {};
  if (field == "index") {
    return {std::to_string(index)};
  }
  if (field == "memory.total") {
    return read_memory(card, &nvmlMemory_v2_t::total);
  }
  if (field == "memory.used") {
    return read_memory(card, &nvmlMemory_v2_t::used);
  }
  if (field == "memory.free") {
    return read_memory(card, &nvmlMemory_v2_t::free);
  }
  if (field == "utilization.gpu") {
    nvmlUtilization_t rates{};
    const nvmlReturn_t status = nvmlDeviceGetUtilizationRates(card, &rates);
    return number(status, rates.gpu, " %");
  }
  if (field == "temperature.gpu") {
    unsigned celsius = 0;
    const nvmlReturn_t status = nvmlDeviceGetTemperature(card, 0, &celsius);
    return number(status, celsius, "");
  }
  if (field == "display_active" || field == "display_mode") {
    int active = 0;
    nvmlDeviceGetDisplayActive(card, &active);
    return {active != 0 ? "Enabled" : "Disabled"};
  }
  if (field == "compute_cap") {
    int major = 0;
    int minor = 0;
    nvmlDeviceGetCudaComputeCapability(card, &major, &minor);
    return {std::to_string(major) + '.' + std::to_string(minor)};
  }
  if (field == "serial" || field == "gpu_serial") {
    return {k_unknown};
  }
  if (field == "name" || field == "gpu_name") {
    nvmlDeviceGetName(card, text, sizeof text);
  } else if (field == "uuid" || field == "gpu_uuid") {
    nvmlDeviceGetUUID(card, text, sizeof text);
  } else if (field == "driver_version") {
    nvmlSystemGetDriverVersion(text, sizeof text);
  }
  return {text};
}

bool parse_query(char** arguments, Query& query) {
  for (; *arguments != nullptr; ++arguments) {
    const std::string_view argument = *arguments;
    if (argument == "-L" || argument == "--list-gpus") {
      query.list = true;
    } else if (argument.starts_with("--query-gpu=")) {
      char* rest = std::strchr(*arguments, '=') + 1;
      while (const char* field = strsep(&rest, ",")) {
        query.fields.emplace_back(field);
      }
    } else if (argument.starts_with("--format=csv")) {
      query.header = argument.find("noheader") == std::string_view::npos;
      query.units = argument.find("nounits") == std::string_view::npos;
    } else {
      return false;
    }
  }
  return true;
}

bool print_card(const Query& query, unsigned index, nvmlDevice_t card) {
  if (query.list || query.fields.empty()) {
    std::printf("GPU %u: %s (UUID: %s)\n", index, read_field("name", index, card).text.c_str(),
                read_field("uuid", index, card).text.c_str());
    return true;
  }
  std::string row;
  for (const std::string& field : query.fields) {
    const Value value = read_field(field, index, card);
    if (value.text.empty()) {
      std::printf("Field \"%s\" is not a valid field to query.\n", field.c_str());
      return false;
    }
    row.append(row.empty() ? "" : ", ").append(value.text).append(query.units ? value.unit : "");
  }
  std::puts(row.c_str());
  return true;
}

}  // namespace

int main(int /*count*/, char** arguments) {
  Query query;
  if (!parse_query(arguments + 1, query)) {
    std::puts("The simulator's nvidia-smi takes only -L, or --query-gpu=FIELDS --format=csv");
    return 2;
  }
  if (const nvmlReturn_t status = nvmlInit_v2(); status != NVML_SUCCESS) {
    std::printf("Failed to initialize NVML: %s\n", nvmlErrorString(status));
    return status;
  }
  for (size_t i = 0; query.header && i < query.fields.size(); ++i) {
    std::printf("%s%s", query.fields[i].c_str(), i + 1 < query.fields.size() ? ", " : "\n");
  }
  unsigned count = 0;
  nvmlDeviceGetCount_v2(&count);
  int exit_status = 0;
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t card = nullptr;
    if (const nvmlReturn_t status = nvmlDeviceGetHandleByIndex_v2(index, &card)) {
      std::printf("Unable to determine the device handle for GPU%u: %s\n", index,
                  nvmlErrorString(status));
      exit_status = status;
    } else if (!print_card(query, index, card)) {
      return 2;
    }
  }
  return exit_status;
}
