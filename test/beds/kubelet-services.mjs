// A device plugin for a real kubelet, and a stand-in for a kubelet's pod-resources API. Both speak through grpc-js.
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import grpc from '@grpc/grpc-js';
import protobuf from 'protobufjs';

// Only the fields that the tests use.
const { root } = protobuf.parse(`syntax = "proto3";
message Nothing {}
message Registration { string version = 1; string endpoint = 2; string resource = 3; }
message Offer { repeated Device devices = 1; }
message Device { string id = 1; string health = 2; }
message Requests { repeated Request containers = 1; }
message Request { repeated string ids = 1; }
message Grants { repeated Grant containers = 1; }
message Grant { map<string, string> env = 1; }
message Pods { repeated Pod pods = 1; }
message Pod { string name = 1; string namespace = 2; repeated Container containers = 3; }
message Container { string name = 1; repeated Devices devices = 2; repeated Claim claims = 5; }
message Claim { string name = 2; repeated Claimed devices = 4; }
message Claimed { string driver = 2; string pool = 3; string name = 4; }
message Devices { string resource = 1; repeated string ids = 2; }
message Allocatable { repeated Devices devices = 1; }`);

const encoder = (type) => (value) => Buffer.from(root.lookupType(type).encode(value).finish());
const decoder = (type) => (bytes) => root.lookupType(type).decode(bytes);
const answering = (answer) => (call, done) => done(null, answer(call.request));

/** `methods` are by name: the types of the request and the answer, the handler, and whether it streams. */
async function serve(socket, service, methods) {
  const server = new grpc.Server();
  for (const [name, [request, answer, handler, kind = 'unary']] of Object.entries(methods))
    server.register(`/${service}/${name}`, handler, encoder(answer), decoder(request), kind);
  mkdirSync(dirname(socket), { recursive: true });
  await promisify(server.bindAsync.bind(server))(`unix:${socket}`, grpc.ServerCredentials.createInsecure());
  return () => server.forceShutdown();
}

/** Offers `ids` to the kubelet whose plugins meet in `folder`. A container finds its own in `$DEVICES`. */
export async function startDevicePlugin(folder, resource, ids) {
  const watchers = new Set();
  let unhealthy = [];
  const offer = () => ({
    devices: ids.map((id) => ({ id, health: unhealthy.includes(id) ? 'Unhealthy' : 'Healthy' })),
  });
  const grant = ({ containers }) => ({ containers: containers.map(({ ids }) => ({ env: { DEVICES: ids.join() } })) });
  const stop = await serve(join(folder, 'test.sock'), 'v1beta1.DevicePlugin', {
    GetDevicePluginOptions: ['Nothing', 'Nothing', answering(() => ({}))],
    ListAndWatch: ['Nothing', 'Offer', (call) => watchers.add(call) && call.write(offer()), 'serverStream'],
    Allocate: ['Requests', 'Grants', answering(grant)],
  });
  const kubelet = new grpc.Client(`unix:${join(folder, 'kubelet.sock')}`, grpc.credentials.createInsecure());
  const register = promisify(kubelet.makeUnaryRequest.bind(kubelet, '/v1beta1.Registration/Register'));
  const registration = { version: 'v1beta1', endpoint: 'test.sock', resource };
  await register(encoder('Registration'), decoder('Nothing'), registration).finally(() => kubelet.close());
  return {
    stop,
    setUnhealthy(...some) {
      unhealthy = some;
      for (const call of watchers) call.write(offer());
    },
  };
}

/** Answers from `state`, which a test may change. Without `allocatable` that call is refused. Returns how to stop. */
export function servePodResources(socket, state) {
  const allocatable = (_call, done) =>
    state.allocatable ? done(null, { devices: state.allocatable }) : done({ code: grpc.status.UNIMPLEMENTED });
  return serve(socket, 'v1.PodResourcesLister', {
    List: ['Nothing', 'Pods', answering(() => ({ pods: state.pods }))],
    GetAllocatableResources: ['Nothing', 'Allocatable', allocatable],
  });
}
