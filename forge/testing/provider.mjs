// Offers the scripted model to a Pi that keeps the user's own configuration.

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function register(pi) {
  pi.registerProvider("scripted", JSON.parse(process.env.FORGE_SCRIPTED_PROVIDER ?? "{}"));
}
