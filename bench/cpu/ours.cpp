// Our side of cpu_table.py: a worker, as worker.py describes one.
//
//   cpu_worker WORK TARGET TYPE THREADS plain|sanitize|translate RESULT INPUT...
#include <fmt/format.h>

#include <chrono>
#include <ctime>
#include <iostream>
#include <ptxgen/kernels/attention.hpp>
#include <ptxgen/kernels/gemm.hpp>
#include <ptxgen/kernels/rows.hpp>
#include <ptxgen/runtime.hpp>

#include "cpu/translate/translator.hpp"
#include "support/npy.hpp"
#include "textbook.hpp"

namespace ptxgen::bench {
namespace {

using tools::Array;
using tools::Shape;

void serve(std::string_view name, const std::function<void()>& work) {
  std::cout << name << '\n' << std::flush;
  for (std::string request; std::getline(std::cin, request);) {
    const std::clock_t cpu_start = std::clock();
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
    std::cout << wall.count() << ' '
              << static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC << '\n'
              << std::flush;
  }
}

struct Job {
  std::string name;
  Kernel kernel;
  Arguments arguments;
};

Job job_for(std::string_view work, const Device& device, Type type, const Shape& shape,
            const DeviceSpan& out, const std::vector<DeviceSpan>& in) {
  const Target target = device.target();
  const auto fitted = [&](auto spec, const auto& call, auto generate) {
    spec = fit(spec, call, device.processors(), target);
    return Job{tiling_of(spec), generate(spec, target), arguments(spec, call)};
  };
  if (work == "gemm") {
    return fitted(
        kernels::GemmSpec{type},
        kernels::GemmCall{{in.at(0)}, {in.at(1)}, {out}, {}, shape[0], shape[0], shape[0]},
        kernels::gemm);
  }
  if (work == "decoded_row") {
    return fitted(kernels::GemmSpec{.type = type, .trans_b = true},
                  kernels::GemmCall{{in.at(1)}, {in.at(0)}, {out}, {}, 1, shape[0], shape[1]},
                  kernels::gemm);
  }
  if (work == "row_softmax" || work == "layer_norm") {
    kernels::RowSpec spec{kernels::RowOperation::Softmax, type};
    kernels::RowCall call{{in.at(0)}, {out}, shape[0], shape[1]};
    if (work == "layer_norm") {
      spec.operation = kernels::RowOperation::LayerNorm;
      std::tie(call.gamma, call.beta) = std::pair(in.at(1), in.at(2));
    }
    spec = fit(spec, call, target);
    return {"", row_kernel(spec, target), arguments(spec, call)};
  }
  if (work == "attention") {
    const kernels::AttentionCall call{{in.at(0)}, {in.at(1)}, {in.at(2)}, {out},   1,
                                      shape[0],   {},         shape[1],   shape[1]};
    return fitted(kernels::AttentionSpec{type, static_cast<int>(shape[2]), true}, call,
                  kernels::attention);
  }
  if (work == "tiled_sgemm") return {"", tiled_sgemm(target), {out, in.at(0), in.at(1), shape[0]}};
  if (work == "softmax") return {"", softmax(target), {out, in.at(0), shape[0], shape[1]}};
  if (work == "bias_gelu")
    return {"", bias_gelu(target), {out, in.at(0), in.at(1), shape[0], shape[1]}};
  throw ArgumentError(fmt::format("there is no work '{}'", work));
}

/// Gives the time that a kernel's first launch spends in the translator.
void serve_translations(const Job& job, const Device& device) {
  std::cout << job.name << '\n' << std::flush;
  for (std::string request; std::getline(std::cin, request);) {
    const auto before = cpu::Translator::totals().time;
    device.load(job.kernel).launch(job.arguments);
    const std::chrono::duration<double> taken = cpu::Translator::totals().time - before;
    std::cout << taken.count() << ' ' << taken.count() << '\n' << std::flush;
  }
}

void serve_launches(const std::vector<std::string>& words, tools::OutputFile& file) {
  const Type type = type_named(words[2]).value_or(Type::F32);
  const Device device = Device::open("cpu", {.threads = std::stoi(words[3]),
                                             .target = Target::parse(words[1]),
                                             .inspection = {.sanitize = words[4] == "sanitize"}});
  std::vector<Array> arrays;
  std::vector<Allocation> inputs;
  for (const std::string& path : std::span(words).subspan(6)) {
    arrays.push_back(tools::NpyReader(path).read(tools::Element::of(type)));
    inputs.push_back(device.allocate_bytes(arrays.back().data.size()));
    inputs.back().write(arrays.back().data);
  }
  const Shape shape = arrays.front().shape;
  Array& result = arrays.front();
  if (words[0] == "decoded_row") {
    result.shape = {1, shape[0]};
    result.data.resize(result.data.size() / static_cast<std::size_t>(shape[1]));
  }
  Allocation output = device.allocate_bytes(result.data.size());
  output.fill(std::byte{0xff});
  const Job job = job_for(words[0], device, type, shape, output, {inputs.begin(), inputs.end()});
  const Program program = device.load(job.kernel);

  if (words[4] == "translate") {
    serve_translations(job, device);
  } else {
    serve(job.name, [&] { program.launch(job.arguments); });
  }
  output.read(result.data);
  write_npy(file, result, tools::Element::of(Type::F32));
}

void serve_parses(const std::string& path, tools::OutputFile& file) {
  const std::string text = tools::read_file(path, SIZE_MAX / 2);
  serve("", [&] { Module::parse(text); });
  file.write({Module::parse(text).print()});
}

}  // namespace
}  // namespace ptxgen::bench

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 7) throw ptxgen::ArgumentError("this is a part of bench/cpu_table.py");
  ptxgen::tools::OutputFile file(words[5]);
  if (words[0] == "parse") {
    ptxgen::bench::serve_parses(words[6], file);
  } else {
    ptxgen::bench::serve_launches(words, file);
  }
  file.commit();
} catch (const std::exception& error) {
  std::cerr << "cpu_worker: " << error.what() << '\n';
  return 1;
}
