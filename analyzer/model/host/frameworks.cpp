#include "analyzer/model/host/frameworks.h"

#include <algorithm>

#include "analyzer/support/text.h"
#include "shim/format/loading.h"

namespace cudatrace {
namespace {

constexpr Framework kFrameworks[] = {
    {.name = "PyTorch",
     .libraries = "libtorch_cpu.so",
     .cuda_parts = "libtorch_cuda.so",
     .parts_lie_beside = true,
     .install = "pip install --force-reinstall torch",
     .request = R"(move the model and its inputs there with .to("cuda"))"},
    {.name = "TensorFlow",
     .libraries = "libtensorflow_framework.so",
     .cpu_package = "tensorflow_cpu",
     .install = "pip uninstall -y tensorflow-cpu && pip install 'tensorflow[and-cuda]'",
     .request = R"(check that tf.config.list_physical_devices("GPU") lists it)"},
    {.name = "JAX",
     .libraries = "libjax_common.so xla_extension.so",
     .cuda_parts = "jax_cuda",
     .install = "pip install 'jax[cuda{}]'",
     .request = "leave JAX_PLATFORMS and the option jax_platforms unset, or put cuda first in them"},
    {.name = "ONNX Runtime",
     .libraries = "onnxruntime_pybind11_state. libonnxruntime.so",
     .cuda_parts = "libonnxruntime_providers_cuda.so",
     .parts_lie_beside = true,
     .cpu_package = "onnxruntime",
     .install = "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu",
     .request = R"(give the session providers=["CUDAExecutionProvider"])"},
    {.name = "llama.cpp",
     .libraries = "libggml-base.so",
     .cuda_parts = "libggml-cuda.so cuda_v",
     .install = "cmake -B build -DGGML_CUDA=ON && cmake --build build",
     .request = "offload layers with -ngl, or with n_gpu_layers in Python"},
    {.name = "OpenMM",
     .libraries = "libOpenMM.so",
     .cuda_parts = "libOpenMMCUDA.so",
     .install = "pip uninstall -y openmm-cuda-12 openmm-cuda-13 && pip install 'openmm[cuda{}]'",
     .request = R"(give the simulation Platform.getPlatformByName("CUDA"))"},
    {.name = "XGBoost",
     .libraries = "libxgboost.so",
     .cpu_package = "xgboost_cpu",
     .install = "pip uninstall -y xgboost-cpu && pip install xgboost",
     .request = R"(set the parameter device="cuda")"},
    {.name = "Faiss",
     .libraries = "_swigfaiss",
     .cpu_package = "faiss_cpu",
     .install = "pip uninstall -y faiss-cpu && conda install -c conda-forge faiss-gpu",
     .request = "move the index there with index_cpu_to_gpu"},
};

bool starts_with_one_of(std::string_view name, std::string_view list) {
  const auto starts_it = [&](std::string_view start) { return !start.empty() && name.starts_with(start); };
  return std::ranges::any_of(split(list, ' '), starts_it);
}

const Framework* framework_by(std::string_view Framework::*column, std::string_view path) {
  const auto has_it = [&](const Framework& row) { return starts_with_one_of(base_name(path), row.*column); };
  const auto* row = std::ranges::find_if(kFrameworks, has_it);
  return row != std::end(kFrameworks) ? row : nullptr;
}

void see_neighbour(LoadedFramework& loaded, std::string_view name) {
  constexpr std::string_view kDistribution = ".dist-info";
  if (starts_with_one_of(name, loaded.framework->cuda_parts)) loaded.cuda_part = name;
  if (!name.ends_with(kDistribution)) return;
  const std::vector<std::string_view> parts = split(name.substr(0, name.size() - kDistribution.size()), '-');
  if (parts.size() == 2 && !parts[0].empty() && parts[0] == loaded.framework->cpu_package) {
    loaded.cpu_package = std::string(parts[0]).append(" ").append(parts[1]);
  }
}

}  // namespace

std::span<const Framework> known_frameworks() { return kFrameworks; }

const Framework* framework_with_part(std::string_view path) { return framework_by(&Framework::cuda_parts, path); }

std::vector<LoadedFramework> loaded_frameworks(const Process& process) {
  std::vector<LoadedFramework> all;
  for (const auto& record : process.trace().records<format::FrameworkLibrary>()) {
    const std::string_view path = record.items.text(ItemType::path);
    const Framework* framework = framework_by(&Framework::libraries, path);
    if (framework == nullptr || std::ranges::count(all, framework, &LoadedFramework::framework) != 0) continue;
    LoadedFramework& loaded = all.emplace_back(
        LoadedFramework{.framework = framework,
                        .time = record.time,
                        .path = path,
                        .saw_all_neighbours = (record.flags & format::FrameworkLibrary::kAllNeighbours) != 0});
    for (const std::string_view name : record.items.texts(ItemType::name)) see_neighbour(loaded, name);
  }
  return all;
}

}  // namespace cudatrace
