// The Dockerfile of a project that was scaffolded by the first release runs this path.
import "../install/image.js";
