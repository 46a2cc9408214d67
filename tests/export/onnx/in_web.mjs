// Runs ONNX files in onnxruntime-web. Usage: node in_web.mjs NPM_FOLDER JOBS.json
// A job names its model and a raw file for each input. Its outputs go into raw files beside the model.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";

const [folder, jobs] = process.argv.slice(2);
const ort = createRequire(resolve(folder, "index.js"))("onnxruntime-web");
const ARRAYS = {
  float32: Float32Array, float64: Float64Array, int32: Int32Array, int64: BigInt64Array, uint8: Uint8Array, bool: Uint8Array,
};
ort.env.wasm.numThreads = 1;

async function run({ model, inputs }) {
  const session = await ort.InferenceSession.create(readFileSync(model));
  const tensor = ({ file, type, dims }) => new ort.Tensor(type, new ARRAYS[type](new Uint8Array(readFileSync(file)).buffer), dims);
  const results = await session.run(Object.fromEntries(inputs.map((x, number) => [session.inputNames[number], tensor(x)])));
  const outputs = session.outputNames.map((name, number) => {
    const { data, type, dims } = results[name], file = `${model}.output_${number}`;
    writeFileSync(file, data);
    return { file, type, dims };
  });
  await session.release();
  return outputs;
}

const answers = [];
for (const job of JSON.parse(readFileSync(jobs))) answers.push(await run(job).catch(String));
writeFileSync(`${jobs}.answers`, JSON.stringify(answers));
