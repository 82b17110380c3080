#include "diagnose/files.hpp"
#include "diagnose/pattern.hpp"
#include "diagnose/python/framework.hpp"

namespace gpuseat::diagnose {
namespace {

constexpr std::string_view k_tensorflow_test_code = R"(import tensorflow as tf
tf.config.set_soft_device_placement(False)
with tf.device("GPU:0"):
    x = tf.ones((1, 8, 8, 1))
    y = tf.nn.conv2d(x, tf.ones((3, 3, 1, 1)), 1, "SAME")[0, :, :, 0]
    (y @ y).numpy())";

const Distribution* find_distribution(const PythonEnvironment& environment) {
  for (const char* name : {"tensorflow", "tensorflow_gpu", "tensorflow_cpu", "tf_nightly"}) {
    if (const Distribution* distribution = environment.distribution(name)) {
      return distribution;
    }
  }
  return nullptr;
}

}  // namespace

std::optional<Framework> find_tensorflow(const PythonEnvironment& environment) {
  const std::string file = environment.find("tensorflow/python/platform/build_info.py");
  if (file.empty()) {
    return std::nullopt;
  }
  const std::string source = file_text(file);
  const auto entry = [&](const std::string& name, const std::string& value) {
    return Pattern(name + R"(['"]?\s*[,:=]\s*['"]?(?P<it>)" + value + ")").extract(source);
  };
  const Distribution* distribution = find_distribution(environment);
  Framework tensorflow{.key = "tensorflow",
                       .version = distribution != nullptr ? distribution->version : "",
                       .cuda = Version::parse(entry("cuda_version(?:_number)?", R"(\d+\.\d+)")),
                       .cudnn = Version::parse(entry("cudnn_version(?:_number)?", R"([\d.]+)")),
                       .compiles_kernels = true,
                       .test_code = k_tensorflow_test_code};
  if (entry("is_cuda_build", "False") == "False") {
    tensorflow.without_cuda = "its build_info.py says that it is no CUDA build";
    return tensorflow;
  }
  read_architectures(tensorflow, entry("cuda_compute_capabilities", R"(\[[^\]]*)"));
  complete_framework(tensorflow, distribution);
  const std::string core = environment.find("tensorflow/libtensorflow_framework.so.2");
  tensorflow.load = [tensorflow, core](Loader& loader) {
    open_toolkit(tensorflow, {"cudart", "cublas", "cublasLt", "cufft", "cusolver", "cusparse"},
                 loader, loader.open(core));
  };
  return tensorflow;
}

}  // namespace gpuseat::diagnose
